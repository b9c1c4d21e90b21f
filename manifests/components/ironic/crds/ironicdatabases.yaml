# Generated from src/ironic/api: UPDATE_GENERATED=1 cargo test --test ironic crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ironicdatabases.ironic.metal3.io
spec:
  group: ironic.metal3.io
  names:
    kind: IronicDatabase
    plural: ironicdatabases
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: A MariaDB for Ironic. It has no volume, so it is emptied when its pod restarts.
            properties:
              credentialsName:
                description: A Secret with a username and a password. One is generated if this is empty.
                type: string
              image:
                type: string
              tlsCertificateName:
                description: A Secret with tls.crt and tls.key. It turns TLS on.
                type: string
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
