{{- $isOnS3 := hasPrefix "s3://" .Values.settings.lake }}
{{- $isOnTheVolume := and .Values.persistence.enabled (hasPrefix "/var/lib/acklake/" .Values.settings.lake) }}
{{- if not (or $isOnS3 $isOnTheVolume) }}
{{- fail "The lake would be lost with the pod. Put settings.lake on S3, or under /var/lib/acklake/ with persistence.enabled." }}
{{- end }}
{{- if and .Values.persistence.enabled (not .Values.persistence.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "acklake.metadata" (list . dict) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.persistence.size }}
{{- end }}
