"""Taking evidence back: captures that are forgotten, erased, replaced or dated in the future."""
