apiVersion: v1
kind: Service
metadata:
  name: session
spec:
  clusterIP: None
  # A replica that is draining must stay within reach of the others.
  publishNotReadyAddresses: true
  selector: {app: session}
  ports:
    - {name: grpc, port: 7070}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: session
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: session}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: session
spec:
  serviceName: session
  podManagementPolicy: Parallel
  # List each replica under [services] in reins.toml.
  replicas: 2
  # One at a time, and the next only when the others have found the new one.
  updateStrategy: {type: RollingUpdate}
  minReadySeconds: 15
  selector:
    matchLabels: {app: session}
  template:
    metadata:
      labels: {app: session}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: session}}
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: session
          image: reins
          args: [serve, session, --listen, ":7070", --advertise, "$(POD).session:7070"]
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          envFrom:
            - secretRef: {name: session-env}
            - secretRef: {name: nats-env}
          ports:
            - {name: grpc, containerPort: 7070}
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            failureThreshold: 6
          # Lets the Service stop sending clients here. On the SIGTERM that
          # follows, the other replica takes over the turns and the Goals.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          # No memory limit, which would end every tenant's turns. quotas.running_turns bounds each.
          resources:
            requests: {cpu: 500m, memory: 1Gi}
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
              - secret: {name: api-tls}
              - secret: {name: local-key}
        - name: data
          emptyDir: {}
---
# What clients call. Any replica takes any call.
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: {app: session}
  ports:
    - {name: grpc, port: 7070}
