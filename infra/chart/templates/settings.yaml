{{- if not .Values.settings.clusters }}
{{- fail "There is nothing to watch. Set settings.clusters.NAME.urls." }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "acklake.metadata" (list . dict) | nindent 2 }}
data:
  acklake.toml: {{ toToml .Values.settings | toJson }}
