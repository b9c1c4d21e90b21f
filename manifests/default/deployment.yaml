apiVersion: apps/v1
kind: Deployment
metadata:
  name: portcullis
  namespace: portcullis-system
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: portcullis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: portcullis}
    spec:
      serviceAccountName: portcullis
      containers:
        - name: portcullis
          image: portcullis
          # Components append to both lists.
          args:
            - --webhooks=firmware
            - --controllers=none
            - --leader-elect
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: webhook, containerPort: 9443}
