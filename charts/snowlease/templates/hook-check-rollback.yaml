{{- /* Helm runs the hooks of the revision that it returns to, so this one holds that revision's pools. */ -}}
{{ include "snowlease.hook" (dict
  "root" .
  "command" "check-rollback"
  "events" "pre-rollback"
  "clusterRules" (include "snowlease.check.clusterRules" .)) }}
