apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: portcullis
  namespace: portcullis-system
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: portcullis}
  policyTypes: [Ingress]
  ingress:
    # No selector matches an API server on the host network, so this names no source. --client-ca-file narrows it.
    - ports: [{port: 9443}]
