apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "weir.operator" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
spec:
  # There is no leader election, so the old operator ends before the new one starts. Jobs run on meanwhile.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "weir.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "weir.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "weir.operator" . }}
      {{- with .Values.operator.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ required "set operator.image to a full image reference" .Values.operator.image | quote }}
          imagePullPolicy: IfNotPresent
          args:
            - --runtime-image
            - {{ required "set runtime.image to a full image reference" .Values.runtime.image | quote }}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 3
            failureThreshold: 6
          resources: {{- toYaml .Values.operator.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
