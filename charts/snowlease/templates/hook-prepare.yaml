{{- define "snowlease.prepare.clusterRules" -}}
# Applies this chart's CRDs, and no others.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames:
    {{- range $path, $_ := .Files.Glob "crds/*.yaml" }}
    - {{ ($.Files.Get $path | fromYaml).metadata.name }}
    {{- end }}
  verbs: [get, create, patch]
{{ include "snowlease.check.clusterRules" . }}
{{- end }}

{{- /* Not on a rollback: CRDs only move forward. */ -}}
{{ include "snowlease.hook" (dict
  "root" .
  "command" "prepare"
  "events" "pre-install,pre-upgrade"
  "clusterRules" (include "snowlease.prepare.clusterRules" .)) }}
