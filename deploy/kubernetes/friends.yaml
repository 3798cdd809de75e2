apiVersion: batch/v1
kind: CronJob
metadata:
  name: broadstreet-friends
spec:
  schedule: "@hourly"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        metadata:
          labels: {app.kubernetes.io/name: broadstreet, app.kubernetes.io/component: friends}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: friends
              image: broadstreet
              args: [friends]
              envFrom:
                - configMapRef: {name: broadstreet-settings}
                - secretRef: {name: broadstreet}
              resources:
                requests: {cpu: "1", memory: 1Gi}
                limits: {memory: 4Gi}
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
