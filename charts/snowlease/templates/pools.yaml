{{- range $name, $spec := include "snowlease.pools" . | fromJson }}
---
apiVersion: snowlease.dev/v1alpha1
kind: WorkerIdPool
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "snowlease.labels" $ | nindent 4 }}
  annotations:
    # Its status records which worker IDs were ever opened. That is what makes a lost lease safe.
    {{- include "snowlease.keep" $ | nindent 4 }}
spec: {{ toJson $spec }}
{{- end }}
