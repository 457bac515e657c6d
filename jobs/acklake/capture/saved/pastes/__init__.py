"""What people paste into a bug report or a chat: parts of the picture, undated and from one server at a time."""
