"""Compares the shape of simulated nodes with that of the real instances.

    efasim run --profile NAME,NAME,... -- python3 shapes.py sysfs|hwloc|discovery|gpus|policy

A child for each profile picks its node, and looks at it by the means that is named: /sys, hwloc
with the launcher's file, hwloc's own discovery, CUDA and NVML beside /sys, or memory policy.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

EXIT_NO_HWLOC = 77
NONE = -1


class Root(NamedTuple):
    """What is below one root bus. Speeds are in GB/s, rounded; 0 is unknown."""

    numa_node: int
    shared_bridges: tuple[int, ...]  # the speeds of the bridges that its devices share
    own_bridge: int | None  # the speed of the bridge directly above its first NIC, or else GPU
    gpus: int
    nics: int


class Shape(NamedTuple):
    instance_type: str
    numa_nodes: int
    nic: tuple[str, int]  # PCI ids, and the link's speed
    gpu: tuple[str, int] | None
    roots: list[Root]


def on_each_half(
    count: int, shared: tuple[int, ...], own: int | None, gpus: int, nics: int
) -> list[Root]:
    return [Root(node, shared, own, gpus, nics) for node in (0, 1) for _ in range(count)]


# These are from hwloc dumps of real instances in ai-dynamo/nixl, test/unit/utils/libfabric/topo.
# The GPUs of g5 and g6 were idle there, with their links slowed; these are the links' full speeds.
# No dump shows g4dn or hpc6a, so their rows only hold all the means to one answer.
FACTS = {
    "c5n": Shape("c5n.18xlarge", 2, ("1d0f:efa0", 0), None, [Root(NONE, (), None, 0, 1)]),
    "g4dn": Shape(
        "g4dn.8xlarge", 1, ("1d0f:efa0", 0), ("10de:1eb8", 8), [Root(NONE, (), None, 1, 1)]
    ),
    "g5": Shape(
        "g5.48xlarge", 2, ("1d0f:efa0", 0), ("10de:2237", 16), [Root(NONE, (), None, 8, 1)]
    ),
    "g6": Shape(
        "g6.48xlarge",
        2,
        ("1d0f:efa1", 0),
        ("10de:27b8", 16),
        [Root(0, (32, 32), 32, 0, 1), *on_each_half(4, (), 16, 1, 0)],
    ),
    "hpc6a": Shape("hpc6a.48xlarge", 2, ("1d0f:efa1", 0), None, [Root(NONE, (), None, 0, 1)]),
    "p3dn": Shape(
        "p3dn.24xlarge", 2, ("1d0f:efa0", 0), ("10de:1db5", 16), [Root(NONE, (), None, 8, 1)]
    ),
    "p4d": Shape(
        "p4d.24xlarge", 2, ("1d0f:efa0", 0), ("10de:20b0", 32), on_each_half(2, (), None, 2, 1)
    ),
    "p5": Shape(
        "p5.48xlarge", 2, ("1d0f:efa1", 16), ("10de:2330", 63), on_each_half(4, (16, 16), 16, 1, 4)
    ),
    "p5en": Shape(
        "p5en.48xlarge",
        2,
        ("1d0f:efa2", 32),
        ("10de:2335", 63),
        on_each_half(2, (63, 63), 32, 2, 4),
    ),
    "p6-b200": Shape(
        "p6-b200.48xlarge",
        2,
        ("1d0f:efa3", 63),
        ("10de:2901", 63),
        on_each_half(2, (63, 63), 63, 2, 2),
    ),
}


class Device(NamedTuple):
    address: str
    ids: str
    speed: int
    numa_node: int
    bridges: tuple[tuple[str, int], ...]  # the address and the speed of each, from the top
    rdma_names: tuple[str, ...]

    @property
    def is_gpu(self) -> bool:
        return self.ids.startswith("10de")

    @property
    def root_bus(self) -> str:
        return (self.bridges[0][0] if self.bridges else self.address)[:7]


class Node(NamedTuple):
    instance_type: str
    numa_nodes: int
    devices: list[Device]  # its NICs and GPUs, by address


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"found\n  {found}\nbut wanted\n  {wanted}")


def is_nic_or_gpu(ids: str, pci_class: str) -> bool:
    return ids.startswith("1d0f:efa") or (ids.startswith("10de") and pci_class == "0302")


def text_of(path: Path) -> str:
    return path.read_text(encoding="ascii").strip()


def sysfs_speed(folder: Path) -> int:
    rate = text_of(folder / "max_link_speed").split()[0]
    lanes = int(text_of(folder / "max_link_width"))
    return 0 if rate == "Unknown" else round(float(rate) * lanes / 8 * 128 / 130)


def sysfs_devices() -> Iterator[Device]:
    for link in sorted(Path("/sys/bus/pci/devices").iterdir()):
        ids = f"{text_of(link / 'vendor')[2:]}:{text_of(link / 'device')[2:]}"
        if is_nic_or_gpu(ids, text_of(link / "class")[2:6]):
            above = [up for up in reversed(link.resolve().parents) if up.name.count(":") == 2]
            yield Device(
                link.name,
                ids,
                sysfs_speed(link),
                int(text_of(link / "numa_node")),
                tuple((bridge.name, sysfs_speed(bridge)) for bridge in above),
                tuple(each.name for each in link.glob("infiniband/*")),
            )


def read_sysfs() -> Node:
    return Node(
        text_of(Path("/sys/devices/virtual/dmi/id/product_name")),
        len(list(Path("/sys/devices/system/node").glob("node[0-9]*"))),
        list(sysfs_devices()),
    )


def hwloc_devices(
    parent: ElementTree.Element, numa_node: int, bridges: tuple[tuple[str, int], ...]
) -> Iterator[Device]:
    for child in parent.findall("object"):
        address, speed = child.get("pci_busid"), round(float(child.get("pci_link_speed", 0)))
        if child.get("type") == "PCIDev" and address:
            pci_class, ids = child.attrib["pci_type"].split()[:2]
            names = tuple(each.attrib["name"] for each in child.findall("object"))
            if is_nic_or_gpu(ids[1:-1], pci_class):
                yield Device(address, ids[1:-1], speed, numa_node, bridges, names)
        elif address:
            yield from hwloc_devices(child, numa_node, (*bridges, (address, speed)))
        elif child.get("nodeset", parent.get("nodeset")) != parent.get("nodeset"):
            nodes = int(child.attrib["nodeset"], 16)
            yield from hwloc_devices(child, nodes.bit_length() - 1, bridges)
        else:
            yield from hwloc_devices(child, numa_node, bridges)


def read_hwloc() -> Node:
    hwloc = ctypes.CDLL("libhwloc.so.15")
    topology, text, size = ctypes.c_void_p(), ctypes.c_char_p(), ctypes.c_int()
    expect(hwloc.hwloc_topology_init(ctypes.byref(topology)), 0)
    expect(hwloc.hwloc_topology_set_io_types_filter(topology, 0), 0)
    expect(hwloc.hwloc_topology_load(topology), 0)
    hwloc.hwloc_topology_check(topology)
    hwloc.hwloc_topology_export_xmlbuffer(
        topology, ctypes.byref(text), ctypes.byref(size), ctypes.c_ulong(0)
    )
    machine = ElementTree.fromstring(text.value or b"")[0]
    return Node(
        machine.findall("info[@name='DMIProductName']")[0].attrib["value"],
        len(machine.findall(".//object[@type='NUMANode']")),
        sorted(hwloc_devices(machine, NONE, ())),
    )


def shape_of(node: Node) -> Shape:
    roots = []
    for bus in sorted({device.root_bus for device in node.devices}):
        devices = [device for device in node.devices if device.root_bus == bus]
        first = min(devices, key=lambda device: device.is_gpu)
        expect(
            {(each.numa_node, each.bridges[:-1]) for each in devices},
            {(first.numa_node, first.bridges[:-1])},
        )
        gpus = sum(device.is_gpu for device in devices)
        shared = tuple(speed for _, speed in first.bridges[:-1])
        own = first.bridges[-1][1] if first.bridges else None
        roots.append(Root(first.numa_node, shared, own, gpus, len(devices) - gpus))
    (nic,) = {(each.ids, each.speed) for each in node.devices if not each.is_gpu}
    gpu_kinds = {(each.ids, each.speed) for each in node.devices if each.is_gpu}
    gpu = gpu_kinds.pop() if gpu_kinds else None
    expect(gpu_kinds, set())
    return Shape(node.instance_type, node.numa_nodes, nic, gpu, roots)


def check_sysfs(facts: Shape) -> None:
    node = read_sysfs()
    expect(shape_of(node), facts)
    nics = [device for device in node.devices if not device.is_gpu]
    expect([nic.rdma_names for nic in nics], [(f"rdmap{16 + 2 * i}s0",) for i in range(len(nics))])
    for device in node.devices:
        # aws-ofi-nccl and NCCL find a device's path in this way.
        by_bus = Path("/sys/class/pci_bus", device.address[:7], "../..", device.address)
        expect(by_bus.resolve(strict=True), Path("/sys/bus/pci/devices", device.address).resolve())


def check_hwloc(facts: Shape) -> None:
    node = read_hwloc()
    expect(shape_of(node), facts)
    expect(node, read_sysfs())


def check_discovery(facts: Shape) -> None:
    """Discovery places a device by its CPUs, which a NUMA node lacks on a host with too few."""
    del os.environ["HWLOC_XMLFILE"]
    os.environ["HWLOC_COMPONENTS"] = "linux,stop"
    allowed = {f"cpu{cpu}" for cpu in os.sched_getaffinity(0)}
    nodes = Path("/sys/devices/system/node").glob("node[0-9]*")
    if all(allowed.intersection(each.name for each in node.iterdir()) for node in nodes):
        check_hwloc(facts)
    else:
        found, wanted = (
            [device._replace(numa_node=NONE) for device in node.devices]
            for node in (read_hwloc(), read_sysfs())
        )
        expect(found, wanted)


def check_cuda(index: int, gpu: Device) -> str:
    """Returns the GPU's UUID."""
    cuda, runtime = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libcudart.so.13")
    text, number = ctypes.create_string_buffer(32), ctypes.c_int()
    expect(
        (cuda.cuDeviceGetPCIBusId(text, 32, index), text.value.decode().lower()), (0, gpu.address)
    )
    expect((runtime.cudaDeviceGetByPCIBusId(ctypes.byref(number), text), number.value), (0, index))
    fields = []
    for attribute in 50, 33, 34:  # CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, _BUS_ID and _DEVICE_ID
        expect(cuda.cuDeviceGetAttribute(ctypes.byref(number), attribute, index), 0)
        fields.append(number.value)
    expect("{:04x}:{:02x}:{:02x}.0".format(*fields), gpu.address)
    expect(cuda.cuDeviceGetUuid(text, index), 0)
    return f"GPU-{uuid.UUID(bytes=text.raw[:16])}"


def check_nvml(index: int, gpu: Device, cuda_uuid: str) -> None:
    nvml, folder = ctypes.CDLL("libnvidia-ml.so.1"), Path("/sys/bus/pci/devices", gpu.address)
    handle, number, text = ctypes.c_void_p(), ctypes.c_uint(), ctypes.create_string_buffer(96)
    expect(nvml.nvmlInit_v2(), 0)
    expect(nvml.nvmlDeviceGetHandleByPciBusId_v2(gpu.address.encode(), ctypes.byref(handle)), 0)
    expect((nvml.nvmlDeviceGetIndex(handle, ctypes.byref(number)), number.value), (0, index))
    expect((nvml.nvmlDeviceGetUUID(handle, text, 96), text.value.decode()), (0, cuda_uuid))
    expect(nvml.nvmlDeviceGetMaxPcieLinkWidth(handle, ctypes.byref(number)), 0)
    expect(str(number.value), text_of(folder / "max_link_width"))
    expect(nvml.nvmlDeviceGetPciInfo_v3(handle, text), 0)
    domain, bus, slot, ids, subsystem, bus_id = struct.unpack_from("16x5I32s", text.raw)
    expect(f"{domain:04x}:{bus:02x}:{slot:02x}.0", gpu.address)
    expect(bus_id.rstrip(b"\0").decode().lower(), f"0000{gpu.address}")
    expect(f"{ids & 0xFFFF:04x}:{ids >> 16:04x}", gpu.ids)
    expect(f"0x{subsystem >> 16:04x}", text_of(folder / "subsystem_device"))


def check_gpus(facts: Shape) -> None:
    cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    gpus = [device for device in sysfs_devices() if device.is_gpu]
    if cuda.cuInit(0) == 0:
        expect(cuda.cuDeviceGetCount(ctypes.byref(count)), 0)
    expect((count.value, len(gpus)), (sum(root.gpus for root in facts.roots),) * 2)
    for index, gpu in enumerate(gpus):
        check_nvml(index, gpu, check_cuda(index, gpu))


def check_policy(facts: Shape) -> None:
    """NIXL chooses the NICs for a buffer by the NUMA node that get_mempolicy() gives."""
    library, memory = ctypes.CDLL(None), mmap.mmap(-1, 3 * mmap.PAGESIZE, mmap.MAP_PRIVATE)
    start, last = ctypes.addressof(ctypes.c_char.from_buffer(memory)), facts.numa_nodes - 1
    pages = [ctypes.c_void_p(start + i * mmap.PAGESIZE) for i in range(3)]
    preferred, bind, node_at_address = 1, 2, 3  # MPOL_PREFERRED, _BIND, and _F_NODE | _F_ADDR
    one, bits, found = ctypes.c_ulong(1), ctypes.c_ulong(64), ctypes.c_int()

    def only(node: int) -> object:
        return ctypes.byref(ctypes.c_ulong(1 << node))

    expect(library.mbind(pages[0], one, bind, only(last), bits, 0), 0)
    expect(library.mbind(pages[1], one, bind, only(0), bits, 0), 0)
    expect(library.mbind(pages[2], one, bind, only(last + 1), bits, 0), -1)
    expect(library.set_mempolicy(preferred, only(last), bits), 0)
    for page, node in zip(pages, (last, 0, last)):
        expect(library.get_mempolicy(ctypes.byref(found), None, bits, page, node_at_address), 0)
        expect(found.value, node)


def main(means: str) -> int:
    check = globals()[f"check_{means}"]
    if means in ("hwloc", "discovery"):
        try:
            ctypes.CDLL("libhwloc.so.15")
        except OSError:
            return EXIT_NO_HWLOC
    for number, name in enumerate(os.environ["EFASIM_PROFILE"].split(",")):
        if not (child := os.fork()):
            os.environ["EFASIM_NODE"] = str(number)
            check(FACTS[name.split(".")[0]])
            print(name, "agrees", flush=True)
            os._exit(0)
        if os.waitpid(child, 0)[1]:
            print(name, "differs")
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
