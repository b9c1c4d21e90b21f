# Has cert-manager issue the certificate and inject its CA. List this after every component that adds a webhook.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../from-secret
resources:
  - certificates.yaml
patches:
  - target: {group: admissionregistration.k8s.io, labelSelector: app.kubernetes.io/name=portcullis}
    patch: |-
      kind: Any
      metadata:
        name: any
        annotations:
          cert-manager.io/inject-ca-from: portcullis-system/portcullis-ca
