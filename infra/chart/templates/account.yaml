apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "acklake.metadata" (list . dict) | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
