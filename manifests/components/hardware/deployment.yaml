# All of these are optional, since a pod that cannot start would take the webhook with it.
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
          envFrom:
            # IRONIC_ENDPOINT, and any other of baremetal-operator's variables.
            - configMapRef: {name: ironic, optional: true}
          volumeMounts:
            - {name: ironic-credentials, mountPath: /opt/metal3/auth, readOnly: true}
            - {name: ironic-ca, mountPath: /opt/metal3/certs/ca, readOnly: true}
            - {name: ironic-client-certificate, mountPath: /opt/metal3/certs/client, readOnly: true}
      volumes:
        - name: ironic-credentials
          secret:
            secretName: ironic-credentials
            optional: true
            items:
              - {key: username, path: ironic/username}
              - {key: password, path: ironic/password}
        - name: ironic-ca
          secret: {secretName: ironic-ca, optional: true}
        - name: ironic-client-certificate
          secret: {secretName: ironic-client-certificate, optional: true}
