apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: portcullis-firmware
rules:
  - apiGroups: [metal3.io]
    resources: [baremetalhosts, hostfirmwaresettings, firmwareschemas]
    verbs: [get, list, watch]
  - apiGroups: [metal3.io]
    resources: [hostfirmwaresettings/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: portcullis-firmware
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: portcullis-firmware}
subjects:
  - {kind: ServiceAccount, name: portcullis, namespace: portcullis-system}
