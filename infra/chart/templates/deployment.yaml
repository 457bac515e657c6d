apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "acklake.metadata" (list . dict) | nindent 2 }}
spec:
  replicas: 1
  strategy:
    # Two pods cannot share the volume. Without one, the new pod watches before the old one stops.
    type: {{ ternary "Recreate" "RollingUpdate" .Values.persistence.enabled }}
  selector:
    matchLabels:
      {{- include "acklake.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "acklake.selector" . | nindent 8 }}
      annotations:
        checksum/settings: {{ toJson .Values.settings | sha256sum }}
    spec:
      serviceAccountName: {{ quote .Release.Name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90  # to land the last capture
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity:
        podAntiAffinity:
          {{- if .Values.awayFromNats.required }}
          requiredDuringSchedulingIgnoredDuringExecution:
            - {{ include "acklake.natsPods" (list . "kubernetes.io/hostname") | indent 14 | trim }}
          {{- end }}
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
            - weight: 100
              podAffinityTerm:
                {{- include "acklake.natsPods" (list $ .) | nindent 16 }}
            {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: acklake
          image: "{{ required "Set image.repository to where you pushed the image." .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --host, 0.0.0.0, --port, "9422", --log-format, json]
          env:
            - {name: ACKLAKE_CONFIG, value: /etc/acklake/acklake.toml}
            - {name: ACKLAKE_CACHE, value: /var/lib/acklake/cache}
          {{- with .Values.secrets.asVariables }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 9422}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 3
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/acklake, readOnly: true}
            - {name: data, mountPath: /var/lib/acklake}
            - {name: scratch, mountPath: /tmp}
            {{- range $place, $name := .Values.secrets.asFiles }}
            - {name: secret-{{ $place }}, mountPath: /etc/acklake-secrets/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ quote .Release.Name }}}
        - name: data
          {{- if .Values.persistence.enabled }}
          persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default .Release.Name | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: scratch
          emptyDir: {}
        {{- range $place, $name := .Values.secrets.asFiles }}
        - name: secret-{{ $place }}
          secret: {secretName: {{ quote $name }}}
        {{- end }}
