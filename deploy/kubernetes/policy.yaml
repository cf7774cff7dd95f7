apiVersion: v1
kind: Service
metadata:
  name: policy
spec:
  clusterIP: None
  # A replica that is draining must stay within reach of the others.
  publishNotReadyAddresses: true
  selector: {app: policy}
  ports:
    - {name: grpc, port: 7070}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: policy
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: policy}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: policy
spec:
  serviceName: policy
  podManagementPolicy: Parallel
  # List each replica under [services] in reins.toml.
  replicas: 2
  # One at a time, and the next only when the others have found the new one.
  updateStrategy: {type: RollingUpdate}
  minReadySeconds: 15
  selector:
    matchLabels: {app: policy}
  template:
    metadata:
      labels: {app: policy}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: policy}}
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: policy
          image: reins
          args: [serve, policy, --listen, ":7070"]
          ports:
            - {name: grpc, containerPort: 7070}
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/reins}
            - {name: tenants, mountPath: /etc/reins/tenants.d}
            - {name: secrets, mountPath: /run/secrets}
            - {name: data, mountPath: /var/lib/reins}
      volumes:
        - name: config
          configMap: {name: reins}
        - name: tenants
          configMap: {name: tenants}
        - name: secrets
          projected:
            sources:
              - secret: {name: service-tls}
              - secret: {name: policy-key}
        - name: data
          emptyDir: {}
