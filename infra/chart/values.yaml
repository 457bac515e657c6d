image:
  # Required. Build infra/serve.Dockerfile, and push it to your registry.
  repository: ""
  tag: ""  # by default, the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# Becomes acklake.toml. Keep secrets out of it: write env://NAME or file:///etc/acklake-secrets/SECRET/KEY.
settings:
  lake: /var/lib/acklake/lake  # or s3://bucket/prefix
  spark:
    master: local[2]
    memory: 2g
  # Required. Each key is a cluster's name, for example:
  #   prod:
  #     urls: [http://nats-headless.nats.svc.cluster.local:8222]
  clusters: {}

secrets:
  asVariables: []  # names of Secrets, whose keys become variables, such as ACKLAKE_PAGERDUTY_ROUTING_KEY
  asFiles: []  # names of Secrets, each mounted under /etc/acklake-secrets

# It holds the newest tips, the captures that wait for S3, and the lake itself unless that is on S3.
persistence:
  enabled: true
  size: 20Gi
  storageClass: ""
  existingClaim: ""

resources:
  requests: {cpu: "1", memory: 4Gi}
  limits: {memory: 4Gi}

# A watcher that loses power with the servers can prove less.
awayFromNats:
  labels: {app.kubernetes.io/name: nats}
  required: false  # true leaves the pod pending where every node has a NATS pod
nodeSelector: {}
tolerations: []

serviceAccount:
  annotations: {}  # such as the role that may use the bucket

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
