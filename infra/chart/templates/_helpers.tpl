{{- define "acklake.selector" -}}
app.kubernetes.io/name: acklake
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root and further labels. */}}
{{- define "acklake.metadata" -}}
{{- $root := first . -}}
name: {{ $root.Release.Name | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "acklake.selector" $root | nindent 2 }}
  {{- with last . }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* Takes the root and a topology key. */}}
{{- define "acklake.natsPods" -}}
labelSelector:
  matchLabels: {{ toJson (first .).Values.awayFromNats.labels }}
namespaceSelector: {}
topologyKey: {{ last . }}
{{- end }}
