apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "weir.operator" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "weir.operator" . }}
  labels: {{- include "weir.labels" . | nindent 4 }}
rules:
  - apiGroups: [weir.dev]
    resources: [streamjobs]
    verbs: [list, watch]
  - apiGroups: [weir.dev]
    resources: [streamjobs/status]
    verbs: [patch]
  # The admission plugin OwnerReferencesPermissionEnforcement asks this of whoever sets `blockOwnerDeletion`.
  - apiGroups: [weir.dev]
    resources: [streamjobs/finalizers]
    verbs: [update]
  # A server-side apply is a patch, which also needs `create` when the object is new.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, create, patch, delete]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "weir.operator" . }}
  labels: {{- include "weir.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "weir.operator" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "weir.operator" . }}
    namespace: {{ .Release.Namespace | quote }}
