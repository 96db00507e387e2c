// SPDX-License-Identifier: BSD-2-Clause
/* The PCI functions and buses. The host's stay in sight, unless they would contradict the node. */
#include "fake_sysfs/describe.h"

#include <linux/pci_regs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DISPLAY_CLASS 0x03
#define EFA_PARTS 0xefa0
#define EXPRESS_CAPABILITY 0x40 /* where it is in the configuration space */
#define NO_RESOURCE "0x0000000000000000 0x0000000000000000 0x0000000000000000"

/* Returns a number from the folder of one of the host's functions, or 0. */
static uint32_t host_attribute(const char *function, const char *name)
{
	char path[PATH_MAX], text[32] = "";
	FILE *file = efasim_path(path, "/sys/bus/pci/devices/%s/%s", function, name) ?
			     NULL :
			     fopen(path, "re");

	if (!file)
		return 0;
	if (!fgets(text, sizeof(text), file))
		text[0] = '\0';
	fclose(file);
	return (uint32_t)strtoul(text, NULL, 0);
}

/* Returns domain << 8 | bus for a name that begins like "0000:10". */
static uint32_t bus_in_name(const char *name)
{
	char *rest;
	const uint32_t domain = (uint32_t)strtoul(name, &rest, 16);

	return domain << 8 | (*rest == ':' ? (uint32_t)strtoul(rest + 1, NULL, 16) : 0);
}

static bool hides_bus(const struct tree *tree, const char *name)
{
	return bus_in_name(name) >= tree->first_bus && bus_in_name(name) <= tree->last_bus;
}

/* Verbs and CUDA hide the host's EFAs and GPUs too. */
static bool hides_function(const struct tree *tree, const char *name)
{
	const uint32_t vendor = host_attribute(name, "vendor"), domain = bus_in_name(name) & ~0xffU;
	const uint32_t secondary = host_attribute(name, "secondary_bus_number");

	if (hides_bus(tree, name))
		return true;
	if (secondary)
		return (domain | secondary) <= tree->last_bus &&
		       (domain | host_attribute(name, "subordinate_bus_number")) >= tree->first_bus;
	if (vendor == SIM_NVIDIA_VENDOR)
		return !tree->shows_host_gpus &&
		       host_attribute(name, "class") >> 16 == DISPLAY_CLASS;
	return vendor == SIM_AMAZON_VENDOR && (host_attribute(name, "device") & ~0xfU) == EFA_PARTS;
}

static void put_word(uint8_t *config, size_t offset, uint32_t value)
{
	config[offset] = (uint8_t)value;
	config[offset + 1] = (uint8_t)(value >> 8);
}

static uint32_t port_type(const struct sim_pci_function *function)
{
	if (function->kind != SIM_PCI_BRIDGE)
		return PCI_EXP_TYPE_ENDPOINT;
	if (!function->depth)
		return PCI_EXP_TYPE_ROOT_PORT;
	return function->depth % 2 ? PCI_EXP_TYPE_UPSTREAM : PCI_EXP_TYPE_DOWNSTREAM;
}

/* lspci and hwloc take a bridge's buses and a link's speed from the configuration space. */
static void describe_config(struct entry *folder, const struct sim_pci_function *function)
{
	const uint32_t link = function->link.generation | function->link.lanes << 4;
	uint8_t config[PCI_CFG_SPACE_SIZE] = { [PCI_REVISION_ID] = function->revision };

	put_word(config, PCI_VENDOR_ID, function->vendor);
	put_word(config, PCI_DEVICE_ID, function->device);
	put_word(config, PCI_COMMAND, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);
	put_word(config, PCI_CLASS_DEVICE, function->class);
	if (function->kind == SIM_PCI_BRIDGE) {
		config[PCI_HEADER_TYPE] = PCI_HEADER_TYPE_BRIDGE;
		config[PCI_PRIMARY_BUS] = function->bus;
		config[PCI_SECONDARY_BUS] = function->secondary;
		config[PCI_SUBORDINATE_BUS] = function->subordinate;
	} else {
		put_word(config, PCI_SUBSYSTEM_VENDOR_ID, function->vendor);
		put_word(config, PCI_SUBSYSTEM_ID, function->subsystem);
	}
	if (link) {
		put_word(config, PCI_STATUS, PCI_STATUS_CAP_LIST);
		config[PCI_CAPABILITY_LIST] = EXPRESS_CAPABILITY;
		config[EXPRESS_CAPABILITY] = PCI_CAP_ID_EXP;
		put_word(config, EXPRESS_CAPABILITY + PCI_EXP_FLAGS, 2 | port_type(function) << 4);
		put_word(config, EXPRESS_CAPABILITY + PCI_EXP_LNKCAP, link);
		put_word(config, EXPRESS_CAPABILITY + PCI_EXP_LNKSTA, link);
	}
	entry_add(folder, ENTRY_FILE, "config", config, sizeof(config));
}

/* The rate is written from whole numbers, as the program's locale may have a decimal comma. */
static void describe_link(struct entry *folder, struct sim_pcie_link link)
{
	const unsigned int tenths = efasim_link_rate(link) / 100;
	char speed[32] = "Unknown";

	if (link.generation)
		snprintf(speed, sizeof(speed), "%u.%u GT/s PCIe", tenths / 10, tenths % 10);
	entry_text(folder, "max_link_speed", "%s", speed);
	entry_text(folder, "current_link_speed", "%s", speed);
	entry_text(folder, "max_link_width", "%u", link.generation ? link.lanes : 255);
	entry_text(folder, "current_link_width", "%u", link.lanes);
}

static const cpu_set_t *local_cpus(const struct sim_pci_function *function,
				   const struct sim_numa *numa)
{
	return (uint32_t)function->numa_node < numa->count ? &numa->cpus[function->numa_node] :
							     &numa->online;
}

/* Adds the bus that is directly below @parent, which is a root or a bridge. */
static void describe_bus(struct entry *parent, const struct sim_pci_function *function,
			 uint32_t number, const struct sim_numa *numa)
{
	struct entry *bus = entry_folder(parent, "pci_bus/%04x:%02x", function->domain, number);
	struct entry *class = bus ? entry_folder(bus->tree->top, "class/pci_bus") : NULL;

	describe_cpus(bus, "cpuaffinity", "cpulistaffinity", numa, local_cpus(function, numa));
	entry_link(bus, "device", parent);
	entry_link(bus, "subsystem", class);
	entry_link(class, NULL, bus);
}

static void describe_identity(struct entry *folder, const struct sim_pci_function *function,
			      const char *driver)
{
	entry_text(folder, "vendor", "0x%04x", function->vendor);
	entry_text(folder, "device", "0x%04x", function->device);
	entry_text(folder, "subsystem_vendor", "0x%04x", function->vendor);
	entry_text(folder, "subsystem_device", "0x%04x", function->subsystem);
	entry_text(folder, "class", "0x%04x00", function->class);
	entry_text(folder, "revision", "0x%02x", function->revision);
	entry_text(folder, "uevent",
		   "DRIVER=%s\nPCI_CLASS=%X00\nPCI_ID=%04X:%04X\nPCI_SUBSYS_ID=%04X:%04X\n"
		   "PCI_SLOT_NAME=" SIM_PCI_FORMAT,
		   driver, function->class, function->vendor, function->device, function->vendor,
		   function->subsystem, SIM_PCI_ADDRESS(function));
}

static struct entry *describe_function(struct tree *tree, struct entry *parent,
				       const struct sim_pci_function *function,
				       const struct sim_numa *numa)
{
	static const char *const drivers[] = {
		[SIM_PCI_BRIDGE] = "pcieport", [SIM_PCI_NIC] = "efa", [SIM_PCI_GPU] = "nvidia"
	};
	struct entry *folder = entry_folder(parent, SIM_PCI_FORMAT, SIM_PCI_ADDRESS(function));
	struct entry *bus = entry_folder(tree->top, "bus/pci");
	struct entry *driver = (function->kind == SIM_PCI_BRIDGE ? entry_merged : entry_folder)(
		bus, "drivers/%s", drivers[function->kind]);

	describe_identity(folder, function, drivers[function->kind]);
	describe_config(folder, function);
	describe_link(folder, function->link);
	describe_cpus(folder, "local_cpus", "local_cpulist", numa, local_cpus(function, numa));
	entry_text(folder, "numa_node", "%d", function->numa_node);
	entry_text(folder, "irq", "0");
	entry_text(folder, "resource", NO_RESOURCE);
	entry_link(folder, "subsystem", bus);
	entry_link(folder, "driver", driver);
	entry_link(driver, NULL, folder);
	entry_link(entry_folder(bus, "devices"), NULL, folder);
	if (function->kind == SIM_PCI_BRIDGE) {
		entry_text(folder, "secondary_bus_number", "%u", function->secondary);
		entry_text(folder, "subordinate_bus_number", "%u", function->subordinate);
		describe_bus(folder, function, function->secondary, numa);
	}
	return folder;
}

/* A root of the host's may have the same name, and the host's links must still lead into that. */
static struct entry *describe_root(struct tree *tree, const struct sim_pci_function *function,
				   const struct sim_numa *numa)
{
	const uint32_t domain = (uint32_t)function->domain << 8;
	struct entry *root =
		entry_merged(tree->top, "devices/pci%04x:%02x", function->domain, function->bus);

	tree->first_bus = (uint32_t)smaller(tree->first_bus, domain | function->bus);
	tree->last_bus = (uint32_t)larger(tree->last_bus, domain | function->last_bus);
	if (!entry_find(root, "pci_bus"))
		describe_bus(root, function, function->bus, numa);
	return root;
}

void describe_pci(struct tree *tree, const struct sim_node *nodes, const struct sim_numa *numa)
{
	struct entry *above[SIM_MAX_BRIDGES + 2] = { 0 };
	struct sim_pci_tree pci;

	tree->shows_host_gpus = nodes->profile.real_gpu;
	entry_hide(entry_merged(tree->top, "bus/pci/devices"), hides_function);
	entry_hide(entry_merged(tree->top, "class/pci_bus"), hides_bus);
	entry_merged(tree->top, "bus/pci/drivers");
	describe_rdma_classes(tree);
	for (uint32_t position = 0; position < nodes->count; position++) {
		efasim_pci_tree(&nodes[position].profile, position, &pci);
		for (uint32_t i = 0; i < pci.count; i++) {
			const struct sim_pci_function *function = &pci.functions[i];
			struct entry *folder;

			if (!function->depth)
				above[0] = describe_root(tree, function, numa);
			folder = describe_function(tree, above[function->depth], function, numa);
			above[function->depth + 1] = folder;
			if (folder && function->kind == SIM_PCI_NIC)
				describe_rdma_device(folder, nodes, position, function->index);
		}
	}
}
