apiVersion: apps/v1
kind: Deployment
metadata:
  name: driver
spec:
  replicas: 2
  selector:
    matchLabels: {app: driver}
  template:
    metadata:
      labels: {app: driver}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driver
          image: reins
          args: [serve, driver]
          envFrom:
            - secretRef: {name: nats-env}
          ports:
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
        - name: data
          emptyDir: {}
