# Serves the pair in the Secret portcullis-serving-cert. Whoever fills that must also keep each caBundle current.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: portcullis}
    patch: |-
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --webhook-cert-dir=/etc/portcullis/tls}
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: portcullis, namespace: portcullis-system}
      spec:
        template:
          spec:
            containers:
              - name: portcullis
                volumeMounts:
                  - {name: serving-cert, mountPath: /etc/portcullis/tls, readOnly: true}
            volumes:
              - name: serving-cert
                secret: {secretName: portcullis-serving-cert}
  - target: {group: rbac.authorization.k8s.io, name: portcullis-tls}
    patch: |-
      $patch: delete
      kind: Any
      metadata: {name: any}
