{{/*
A hook: a Job that runs one of the operator's commands, under an account that exists only while it runs.
Takes a dict: root, command, events, clusterRules, and optionally rules for the release's namespace.
*/}}
{{- define "snowlease.hook" -}}
{{- $root := .root }}
{{- $name := printf "snowlease-%s" .command }}
{{- $annotations := dict "helm.sh/hook" .events "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $shared := dict "name" $name "labels" (include "snowlease.labels" $root | fromYaml) "annotations" $annotations }}
{{- $namespaced := merge (dict "namespace" $root.Release.Namespace) $shared -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $namespaced | nindent 2 }}
{{- range $kind, $rules := dict "ClusterRole" .clusterRules "Role" .rules }}
{{- if $rules }}
{{- $metadata := ternary $namespaced $shared (eq $kind "Role") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- omit $namespaced "annotations" | toYaml | nindent 2 }}
  annotations:
    {{- toYaml $annotations | nindent 4 }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-failed
spec:
  # The command retries whatever may pass, so its failure is final. An eviction is not its failure.
  backoffLimit: 0
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
  template:
    metadata:
      {{- include "snowlease.podMetadata" (list $root .command) | nindent 6 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      {{- include "snowlease.podSpec" $root | nindent 6 }}
      containers:
        - name: {{ .command }}
          {{- include "snowlease.container" $root | nindent 10 }}
          command: [/usr/local/bin/snowlease-operator, {{ .command }}]
          env:
            - name: SNOWLEASE_POOLS
              value: {{ include "snowlease.pools" $root | quote }}
            - name: SNOWLEASE_SIDECAR
              value: {{ include "snowlease.sidecar" $root | quote }}
{{- end }}

{{- define "snowlease.check.clusterRules" -}}
# Compares the pools in the values with those that the cluster has.
- apiGroups: [snowlease.dev]
  resources: [workeridpools]
  verbs: [list]
{{- end }}
