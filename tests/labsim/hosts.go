package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

// profile is a vGPU type of the A100 80 GB. A MIG-backed one takes `size` eighths from one of `starts`.
type profile struct {
	mode   string
	size   int
	starts []int
}

var profiles = map[string]profile{
	"grid_a100d-1-10c":   {"mig", 1, []int{6, 4, 5, 0, 1, 2, 3}},
	"grid_a100d-1-10cme": {"mig", 1, []int{6, 4, 5, 0, 1, 2, 3}},
	"grid_a100d-1-20c":   {"mig", 2, []int{6, 4, 0, 2}},
	"grid_a100d-2-20c":   {"mig", 2, []int{4, 0, 2}},
	"grid_a100d-3-40c":   {"mig", 4, []int{4, 0}},
	"grid_a100d-4-40c":   {"mig", 4, []int{0}},
	"grid_a100d-7-80c":   {"mig", 8, []int{0}},
	"grid_a100d-20c":     {"time-sliced", 2, []int{0, 2, 4, 6}},
	"grid_a100d-40c":     {"time-sliced", 4, []int{0, 4}},
	"grid_a100d-80c":     {"time-sliced", 8, []int{0}},
}

type gpu struct {
	address, mode string
	units         map[types.ManagedObjectReference]int // each running VM's eighths, as bits
	changed       time.Time                            // when a VM last came or went
}

var gpusOf = map[types.ManagedObjectReference][]*gpu{}

// browser adds passthrough devices to the stock answer of QueryConfigTarget.
type browser struct{ *simulator.EnvironmentBrowser }

func (b *browser) QueryConfigTarget(ctx *simulator.Context, req *types.QueryConfigTarget) soap.HasFault {
	out := b.EnvironmentBrowser.QueryConfigTarget(ctx, req).(*methods.QueryConfigTargetBody)
	for _, g := range gpusOf[*req.Host] {
		if g.mode == "passthrough" {
			offer := &types.VirtualMachinePciPassthroughInfo{PciDevice: pciDevice(g), SystemId: "system-id"}
			out.Res.Returnval.PciPassthrough = append(out.Res.Returnval.PciPassthrough, offer)
		}
	}
	for _, g := range gpusOf[*req.Host] {
		for _, device := range virtualFunctions(g) {
			offer := types.VirtualMachinePciPassthroughInfo{PciDevice: device, SystemId: "system-id"}
			physical := types.VirtualMachinePciPassthroughInfo{PciDevice: pciDevice(g), SystemId: "system-id"}
			out.Res.Returnval.PciPassthrough = append(out.Res.Returnval.PciPassthrough, &offer)
			out.Res.Returnval.Sriov = append(out.Res.Returnval.Sriov,
				types.VirtualMachineSriovInfo{VirtualMachinePciPassthroughInfo: physical},
				types.VirtualMachineSriovInfo{VirtualMachinePciPassthroughInfo: offer, VirtualFunction: true})
		}
	}
	if *nics {
		nic := func(address string) types.VirtualMachinePciPassthroughInfo {
			device := types.HostPciDevice{Id: address, ClassId: 0x200, VendorId: 0x15b3, DeviceId: 0x101d, DeviceName: "ConnectX-6 Dx"}
			return types.VirtualMachinePciPassthroughInfo{PciDevice: device, SystemId: "system-id"}
		}
		passed := nic("0000:98:00.0")
		out.Res.Returnval.PciPassthrough = append(out.Res.Returnval.PciPassthrough, &passed)
		out.Res.Returnval.Sriov = append(out.Res.Returnval.Sriov,
			types.VirtualMachineSriovInfo{VirtualMachinePciPassthroughInfo: nic("0000:98:00.1")})
	}
	return out
}

func pciDevice(g *gpu) types.HostPciDevice {
	return types.HostPciDevice{Id: g.address, ClassId: 0x302, VendorId: 0x10de, DeviceId: 0x20b5,
		VendorName: "NVIDIA Corporation", DeviceName: "NVIDIA A100 80GB PCIe"}
}

func gpuAddress(position int) string {
	return fmt.Sprintf("0000:%02x:00.0", (0x31+0x20*position)%0x100)
}

// virtualFunctions have their GPU's class and ids.
func virtualFunctions(g *gpu) []types.HostPciDevice {
	if !*functions || g.mode == "passthrough" {
		return nil
	}
	device := pciDevice(g)
	device.Id = strings.TrimSuffix(g.address, "0") + "4"
	return []types.HostPciDevice{device}
}

func seed(modes []string) {
	for _, entity := range simulator.Map.All("") {
		switch e := entity.(type) {
		case *simulator.HostSystem:
			seedHost(e, modes)
		case *simulator.VirtualMachine:
			seedVM(e)
		case *mo.ComputeResource:
			wrapBrowser(*e.EnvironmentBrowser)
		case *simulator.ClusterComputeResource:
			wrapBrowser(*e.EnvironmentBrowser)
			e.LifecycleManaged = managed
		}
	}
}

func wrapBrowser(ref types.ManagedObjectReference) {
	if stock, ok := simulator.Map.Get(ref).(*simulator.EnvironmentBrowser); ok {
		simulator.Map.Put(&browser{stock})
	}
}

func seedHost(host *simulator.HostSystem, modes []string) {
	config, hardware := *host.Config, *host.Hardware // hosts share these, so edit copies
	hardware.PciDevice = append([]types.HostPciDevice(nil), hardware.PciDevice...)
	hardware.MemorySize = *memoryGB << 30
	hardware.CpuInfo.NumCpuPackages, hardware.CpuInfo.NumCpuCores, hardware.CpuInfo.NumCpuThreads = 2, 64, 128
	config.GraphicsInfo, config.PciPassthruInfo, config.SharedPassthruGpuTypes = nil, nil, nil
	config.Product.ApiVersion, config.Product.Version, config.Product.Build = *api, (*api)[:5], "24022510"
	config.PowerSystemInfo = &types.PowerSystemInfo{CurrentPolicy: types.HostPowerPolicy{ShortName: *powerPolicy}}
	config.GraphicsConfig = &types.HostGraphicsConfig{HostDefaultGraphicsType: "shared", SharedPassthruAssignmentPolicy: "performance"}
	hardware.NumaInfo = twoNodes()
	if *nvswitch {
		hardware.PciDevice = append(hardware.PciDevice, types.HostPciDevice{Id: "0000:05:00.0", ClassId: 0x680, VendorId: 0x10de})
	}
	addManagers(host)
	for i, mode := range modes {
		g := &gpu{address: gpuAddress(i), mode: mode, units: map[types.ManagedObjectReference]int{}}
		node := &hardware.NumaInfo.NumaNode[i%2]
		node.PciId = append(node.PciId, g.address)
		gpusOf[host.Self] = append(gpusOf[host.Self], g)
		kind := map[string]string{"passthrough": "direct", "shared": "shared"}[mode]
		if kind == "" {
			kind = "sharedDirect"
		}
		device, passed := pciDevice(g), mode == "passthrough"
		hardware.PciDevice = append(hardware.PciDevice, device)
		config.GraphicsInfo = append(config.GraphicsInfo, types.HostGraphicsInfo{DeviceName: device.DeviceName,
			VendorName: device.VendorName, PciId: g.address, GraphicsType: kind, MemorySizeInKB: 80 << 20})
		config.PciPassthruInfo = append(config.PciPassthruInfo, &types.HostPciPassthruInfo{Id: g.address,
			DependentDevice: g.address, PassthruCapable: true, PassthruEnabled: passed, PassthruActive: passed})
		if !passed {
			config.GraphicsConfig.DeviceType = append(config.GraphicsConfig.DeviceType,
				types.HostGraphicsConfigDeviceType{DeviceId: g.address, GraphicsType: kind})
		}
		for _, function := range virtualFunctions(g) {
			hardware.PciDevice = append(hardware.PciDevice, function)
			config.PciPassthruInfo = append(config.PciPassthruInfo, &types.HostPciPassthruInfo{Id: function.Id,
				DependentDevice: function.Id, PassthruCapable: true, PassthruEnabled: true, PassthruActive: true})
		}
		for name, p := range profiles {
			if *graphicsOnly {
				name = strings.TrimSuffix(name, "c") + "q"
			}
			if p.mode == mode {
				config.SharedPassthruGpuTypes = append(config.SharedPassthruGpuTypes, name)
			}
		}
	}
	host.Config, host.Hardware = &config, &hardware
}

// twoNodes has the first 64 threads on node 0, and the rest on node 1. The GPUs take turns.
func twoNodes() *types.HostNumaInfo {
	nodes := []types.HostNumaNode{{TypeId: 0}, {TypeId: 1}}
	for thread := int16(0); thread < 128; thread++ {
		nodes[thread/64].CpuID = append(nodes[thread/64].CpuID, thread)
	}
	return &types.HostNumaInfo{Type: "NUMA", NumNodes: 2, NumaNode: nodes}
}
