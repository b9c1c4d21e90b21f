# What a made-up server's BIOS accepts. In a cluster, this is read from the machine.
apiVersion: metal3.io/v1alpha1
kind: FirmwareSchema
metadata:
  name: example-rack-server
  namespace: default
spec:
  hardwareVendor: Example
  hardwareModel: Rack Server
  schema:
    AssetTag: {attribute_type: String, min_length: 0, max_length: 16}
    BaudRate: {attribute_type: Enumeration, allowable_values: ["9600", "57600", "115200"]}
    BootMode: {attribute_type: Enumeration, allowable_values: [Bios, Uefi]}
    CoreCount: {attribute_type: Integer, read_only: true}
    HyperThreading: {attribute_type: Enumeration, allowable_values: [Enabled, Disabled]}
    MemoryMapSize: {attribute_type: Integer, lower_bound: 0, upper_bound: 4294967295}
    PowerOnDelay: {attribute_type: Integer, lower_bound: 60, upper_bound: 600}
    QuietBoot: {attribute_type: Boolean}
    SerialNumber: {attribute_type: String, read_only: true, unique: true}
    TurboMode: {attribute_type: Enumeration, allowable_values: [Enabled, Disabled]}
    WakeOnLan: {attribute_type: Enumeration, allowable_values: ["On", "Off"]}
