# Two stateless replicas, for Kubernetes 1.30 or later. Setup: docs/deploy.md.
# Both claims need a storage class with ReadWriteMany and file locks that hold across nodes.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fsgate-files
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
---
# The tokens, the signing key, the crash journal, and one audit stream for each server start.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fsgate-state
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fsgate
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: fsgate}
  template:
    metadata:
      labels: {app.kubernetes.io/name: fsgate}
    spec:
      # The Service would set FSGATE_PORT=tcp://..., which fsgate reads as --port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The preStop pause, then --drain-timeout, then the seal.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: fsgate}
      initContainers:
        # fsgate does not start with no way to log in. A token that is thrown away lets it start
        # closed to all. The second test passes if the other replica made it first.
        - name: require-login
          image: fsgate:0.1.0
          command:
            - sh
            - -c
            - >-
              test -e /var/lib/fsgate/tokens.json
              || fsgate token create setup --expires 1s >/dev/null
              || test -e /var/lib/fsgate/tokens.json
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/fsgate}
      containers:
        - name: fsgate
          image: fsgate:0.1.0
          args:
            - --transport=http
            - --stateless
            - --host=0.0.0.0
            - --port=8000
            - --lock-root=/srv/fsgate
            - --log-format=json
            - --allowed-host=fsgate,fsgate.$(NAMESPACE),fsgate.$(NAMESPACE).svc,fsgate.$(NAMESPACE).svc.cluster.local
            # Behind an ingress: its public name, and the range of its pods alone.
            # - --allowed-host=files.example.com
            # - --trusted-proxy=10.0.8.0/24
            # For an issuer's tokens:
            # - --oidc-issuer=https://login.example.com
            # - --oidc-audience=https://files.example.com/mcp
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: http, containerPort: 8000}
          # Recovery from a crash runs before the first answer.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          # SIGTERM closes the port at once, so the Service must drop the pod first.
          lifecycle:
            preStop:
              sleep: {seconds: 10}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: files, mountPath: /srv/fsgate}
            - {name: state, mountPath: /var/lib/fsgate}
      volumes:
        - name: files
          persistentVolumeClaim: {claimName: fsgate-files}
        - name: state
          persistentVolumeClaim: {claimName: fsgate-state}
---
apiVersion: v1
kind: Service
metadata:
  name: fsgate
spec:
  selector: {app.kubernetes.io/name: fsgate}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fsgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: fsgate}
