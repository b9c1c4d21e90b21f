apiVersion: v1
kind: Service
metadata:
  name: portcullis
  namespace: portcullis-system
  labels: {app.kubernetes.io/name: portcullis}
spec:
  selector: {app.kubernetes.io/name: portcullis}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: metrics}
