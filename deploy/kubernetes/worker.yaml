apiVersion: apps/v1
kind: Deployment
metadata:
  name: broadstreet-worker
spec:
  replicas: 2
  # A worker with another model or cohort is refused while any old one is running.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: broadstreet, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: broadstreet, app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      # A Service would otherwise add variables that start with BROADSTREET_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: broadstreet
          args: [worker]
          envFrom:
            - configMapRef: {name: broadstreet-settings}
            - secretRef: {name: broadstreet}
          ports:
            - {name: http, containerPort: 6066}
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1536Mi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /etc/broadstreet, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: broadstreet-tls, optional: true}}
---
apiVersion: v1
kind: Service
metadata:
  name: broadstreet
spec:
  selector: {app.kubernetes.io/name: broadstreet, app.kubernetes.io/component: worker}
  ports:
    - {name: http, port: 6066, targetPort: http}
