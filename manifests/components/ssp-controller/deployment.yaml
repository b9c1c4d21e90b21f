# The ConfigMap is optional, since a pod that cannot start would take the webhooks with it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: portcullis
  namespace: portcullis-system
spec:
  template:
    spec:
      containers:
        - name: portcullis
          volumeMounts:
            - {name: data-import-cron-templates, mountPath: /etc/portcullis/templates, readOnly: true}
      volumes:
        - name: data-import-cron-templates
          configMap: {name: data-import-cron-templates, optional: true}
