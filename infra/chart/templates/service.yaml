apiVersion: v1
kind: Service
metadata:
  {{- include "acklake.metadata" (list . dict) | nindent 2 }}
spec:
  selector:
    {{- include "acklake.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9422, targetPort: metrics}
