apiVersion: v1
kind: Service
metadata:
  name: dispatch
spec:
  clusterIP: None
  # A replica that is draining must stay within reach of the others.
  publishNotReadyAddresses: true
  selector: {app: dispatch}
  ports:
    - {name: grpc, port: 7070}
---
# It has no PodDisruptionBudget: the replicas leave a node together, and one would block its drain.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: dispatch
spec:
  serviceName: dispatch
  podManagementPolicy: Parallel
  # List each replica under [services] in reins.toml.
  replicas: 2
  # One at a time, and the next only when the others have found the new one.
  updateStrategy: {type: RollingUpdate}
  minReadySeconds: 15
  selector:
    matchLabels: {app: dispatch}
  template:
    metadata:
      labels: {app: dispatch}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      # Kubernetes unmasks /proc only for a pod in a user namespace of its own.
      hostUsers: false
      # The replicas share one node, and so a ReadWriteOnce volume.
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: dispatch}}
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dispatch
          image: reins
          args: [serve, dispatch, --listen, ":7070", --advertise, "$(POD).dispatch:7070"]
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: grpc, containerPort: 7070}
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            failureThreshold: 6
          # Change the memory together with [limits] in reins.toml, which ends a command
          # first. A request below the limit would let one tenant get the pod evicted.
          resources:
            requests: {cpu: "2", memory: 12Gi}
            limits: {memory: 12Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            # The sandbox makes user namespaces and mounts /proc in them, which
            # the runtime's defaults forbid. Without these the pod is never ready.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
            procMount: Unmasked
          volumeMounts:
            - {name: config, mountPath: /etc/reins}
            - {name: tenants, mountPath: /etc/reins/tenants.d}
            - {name: secrets, mountPath: /run/secrets}
            - {name: data, mountPath: /var/lib/reins}
            - {name: tmp, mountPath: /tmp}
            - {name: workspaces, mountPath: /srv/workspaces}
      volumes:
        - name: config
          configMap: {name: reins}
        - name: tenants
          configMap: {name: tenants}
        - name: secrets
          projected:
            sources:
              - secret: {name: service-tls}
        - name: tmp
          emptyDir: {}
        - name: workspaces
          persistentVolumeClaim: {claimName: workspaces}
  # Sessions' /tmp, homes and caches. In an emptyDir they would fill the node, which evicts the pod.
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
# Shared, so that one replica can take over another's workspaces. A pod in a user
# namespace needs ID-mapped mounts, which ext4, XFS and btrfs have and NFS has not.
# ReadWriteMany usually means NFS, so this asks for a block volume.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: workspaces
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
