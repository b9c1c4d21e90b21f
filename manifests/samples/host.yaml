# A host whose BIOS has been read, as `kubectl get -o yaml` would show it.
apiVersion: metal3.io/v1alpha1
kind: HostFirmwareSettings
metadata:
  name: worker-0
  namespace: default
spec:
  settings: {}
status:
  schema: {namespace: default, name: example-rack-server}
  settings:
    AssetTag: ""
    BaudRate: "115200"
    BootMode: Uefi
    CoreCount: "32"
    HyperThreading: Enabled
    MemoryMapSize: "1024"
    PowerOnDelay: "60"
    QuietBoot: "1"
    SerialNumber: EX0000001
    TurboMode: Enabled
    WakeOnLan: "Off"
