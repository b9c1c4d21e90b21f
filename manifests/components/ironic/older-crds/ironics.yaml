# Generated from src/ironic/api: UPDATE_GENERATED=1 cargo test --test ironic crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ironics.metal3.io
spec:
  group: metal3.io
  names:
    kind: Ironic
    plural: ironics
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
            description: How to run Ironic.
            properties:
              credentialsRef:
                description: >-
                  A Secret with a username and a password for the API. One is generated if this
                  is empty.
                properties:
                  name:
                    type: string
                type: object
              databaseRef:
                description: An IronicDatabase of this namespace. Once set, it cannot change.
                properties:
                  name:
                    type: string
                type: object
              disableRPCHostValidation:
                description: Has no effect.
                type: boolean
              disableVirtualMediaTLS:
                description: Serve virtual media over plain HTTP, for BMCs that can do no better.
                type: boolean
              distributed:
                description: Not available in this API group.
                type: boolean
              inspection:
                description: What the agent finds out about a machine.
                properties:
                  collectors:
                    items:
                      type: string
                    type: array
                  vlanInterfaces:
                    description: Interfaces whose VLANs the agent brings up.
                    items:
                      type: string
                    type: array
                type: object
              networking:
                description: Where Ironic listens, and how machines reach it.
                properties:
                  apiPort:
                    default: 6385
                    format: int32
                    minimum: 1
                    type: integer
                  bindInterface:
                    description: Listen on the provisioning interface only.
                    type: boolean
                  dhcp:
                    description: Runs dnsmasq, for machines that boot from the network.
                    properties:
                      dnsAddress:
                        description: The DNS server to announce.
                        type: string
                      extraRanges:
                        description: Pools for networks behind a relay. Needs version 37.0 or later.
                        items:
                          properties:
                            gatewayAddress:
                              description: The router to announce. IPv4 only.
                              type: string
                            networkCIDR:
                              type: string
                            rangeBegin:
                              type: string
                            rangeEnd:
                              type: string
                          required:
                          - networkCIDR
                          - rangeBegin
                          - rangeEnd
                          type: object
                        type: array
                      gatewayAddress:
                        description: The router to announce.
                        type: string
                      hosts:
                        description: Values for dnsmasq's dhcp-host.
                        items:
                          type: string
                        type: array
                      ignore:
                        description: Values for dnsmasq's dhcp-ignore.
                        items:
                          type: string
                        type: array
                      networkCIDR:
                        type: string
                      rangeBegin:
                        description: Defaults to the network's address plus 10.
                        type: string
                      rangeEnd:
                        description: Defaults to the network's last address minus 2.
                        type: string
                      serveDNS:
                        description: Announce and serve DNS from Ironic's own address.
                        type: boolean
                    type: object
                  externalIP:
                    description: The address by which machines outside the provisioning network reach Ironic.
                    type: string
                  imageServerPort:
                    default: 6180
                    format: int32
                    minimum: 1
                    type: integer
                  imageServerTLSPort:
                    default: 6183
                    format: int32
                    minimum: 1
                    type: integer
                  interface:
                    description: The node's interface on the provisioning network.
                    type: string
                  ipAddress:
                    description: Ironic's address on the provisioning network.
                    type: string
                  macAddresses:
                    description: >-
                      Finds the provisioning interface by its MAC address, where its name differs
                      between nodes.
                    items:
                      type: string
                    type: array
                type: object
              nodeSelector:
                additionalProperties:
                  type: string
                description: Labels of the nodes that may run the pod.
                type: object
              ramdiskExtraKernelParams:
                description: Appended to the agent's kernel command line.
                type: string
              ramdiskSSHKey:
                description: A public key that may log in to the agent.
                type: string
              tlsRef:
                description: A Secret with tls.crt and tls.key. It turns TLS on.
                properties:
                  name:
                    type: string
                type: object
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
              installedVersion:
                properties:
                  branch:
                    type: string
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
