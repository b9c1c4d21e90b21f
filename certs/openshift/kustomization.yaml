# Has OpenShift's service CA issue the certificate and inject itself. List this after every component that adds a webhook.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../from-secret
patches:
  - patch: |-
      apiVersion: v1
      kind: Service
      metadata:
        name: portcullis
        namespace: portcullis-system
        annotations:
          service.beta.openshift.io/serving-cert-secret-name: portcullis-serving-cert
  - target: {group: admissionregistration.k8s.io, labelSelector: app.kubernetes.io/name=portcullis}
    patch: |-
      kind: Any
      metadata:
        name: any
        annotations:
          service.beta.openshift.io/inject-cabundle: "true"
