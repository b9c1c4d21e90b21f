apiVersion: v1
kind: Service
metadata:
  name: portcullis
  namespace: portcullis-system
spec:
  selector: {app.kubernetes.io/name: portcullis}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
