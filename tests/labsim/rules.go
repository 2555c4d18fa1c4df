package main

import (
	"math/bits"
	"os"
	"path/filepath"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"
)

// refusal is the fault that a real host would give for this call, or nil.
func refusal(method *simulator.Method, body []byte) types.BaseMethodFault {
	vm, ok := simulator.Map.Get(method.This).(*simulator.VirtualMachine)
	if !ok {
		return nil
	}
	switch request := method.Body.(type) {
	case *types.CloneVM_Task:
		if *esx {
			return &types.NotSupported{}
		}
		if other := named(request.Name); other != nil {
			return &types.DuplicateName{Name: request.Name, Object: other.Reference()}
		}
	case *types.ReconfigVM_Task:
		if running(vm) && (len(request.Spec.DeviceChange) > 0 || request.Spec.NumCPUs != 0) {
			return &types.InvalidPowerState{ExistingState: vm.Runtime.PowerState}
		}
		if n := request.Spec.NumCPUs; n != 0 && request.Spec.NumCoresPerSocket == 0 &&
			vm.Config.Hardware.NumCoresPerSocket > 0 && n%vm.Config.Hardware.NumCoresPerSocket != 0 {
			return &types.InvalidArgument{InvalidProperty: "configSpec.numCoresPerSocket"}
		}
		if extendsFixedDisk(vm, &request.Spec) {
			return &types.InvalidDeviceOperation{}
		}
		return changeGroup(vm, body)
	case *types.UpgradeVM_Task:
		if running(vm) {
			return &types.InvalidPowerState{ExistingState: vm.Runtime.PowerState}
		}
		if request.Version <= vm.Config.Version {
			return &types.AlreadyUpgraded{}
		}
	case *types.Destroy_Task:
		if running(vm) {
			return &types.InvalidPowerState{ExistingState: vm.Runtime.PowerState}
		}
	case *types.PowerOnVM_Task:
		if *powerOnFault != "" {
			cause := &types.GenericVmConfigFault{Reason: *powerOnFault}
			return &types.NoCompatibleHost{Error: []types.LocalizedMethodFault{{Fault: cause, LocalizedMessage: *powerOnFault}}}
		}
		if !running(vm) {
			return place(vm)
		}
	}
	return nil
}

func running(vm *simulator.VirtualMachine) bool {
	return vm.Runtime.PowerState == types.VirtualMachinePowerStatePoweredOn
}

func setting(vm *simulator.VirtualMachine, key string) string {
	for _, option := range vm.Config.ExtraConfig {
		if value, ok := option.GetOptionValue().Value.(string); ok && option.GetOptionValue().Key == key {
			return value
		}
	}
	return ""
}

// place gives each PCI device the first free place. Like a real host, it spills to another GPU without a word.
func place(vm *simulator.VirtualMachine) types.BaseMethodFault {
	for _, device := range vm.Config.Hardware.Device {
		pci, ok := device.(*types.VirtualPCIPassthrough)
		if !ok {
			continue
		}
		if locked := vm.Config.MemoryReservationLockedToMax; locked == nil || !*locked || vm.Config.Firmware != "efi" {
			return &types.InvalidVmConfig{Property: "a PCI device needs EFI and all memory reserved"}
		}
		wanted, pin := profile{"passthrough", 8, []int{0}}, ""
		switch backing := pci.Backing.(type) {
		case *types.VirtualPCIPassthroughVmiopBackingInfo:
			wanted = profiles[backing.Vgpu]
			if *guests != "" {
				os.WriteFile(filepath.Join(*guests, setting(vm, "vgpubench.slot"), "gpu/profile"), []byte(backing.Vgpu), 0o644)
			}
			if !*spread {
				pin = setting(vm, "pciPassthru0.cfg.gpu-pci-id")
			}
		case *types.VirtualPCIPassthroughDeviceBackingInfo:
			if backing.VendorId != 0x10de {
				continue
			}
			pin = backing.Id
		}
		chosen := take(vm, wanted, pin)
		if chosen == nil {
			return &types.InsufficientGraphicsResourcesFault{}
		}
		if dynamic, ok := pci.Backing.(*types.VirtualPCIPassthroughDynamicBackingInfo); ok {
			dynamic.AssignedId = chosen.address
		}
	}
	return nil
}

func take(vm *simulator.VirtualMachine, wanted profile, pin string) *gpu {
	gpus := append([]*gpu(nil), gpusOf[*vm.Runtime.Host]...)
	host := simulator.Map.Get(*vm.Runtime.Host).(*simulator.HostSystem)
	if pin == "" && host.Config.GraphicsConfig.SharedPassthruAssignmentPolicy == "performance" {
		sort.SliceStable(gpus, func(a, b int) bool { return len(gpus[a].units) < len(gpus[b].units) })
	}
	for _, g := range gpus {
		taken, fits := 0, g.mode == wanted.mode && (pin == "" || pin == g.address)
		for _, units := range g.units {
			taken |= units
			fits = fits && (g.mode != "time-sliced" || *mixedSize || units == 0 || bits.OnesCount(uint(units)) == wanted.size)
		}
		for _, start := range wanted.starts {
			if units := (1<<wanted.size - 1) << start; fits && taken&units == 0 {
				g.units[vm.Self], g.changed = units, time.Now()
				return g
			}
		}
	}
	return nil
}

// settle brings the simulator's state to what a real host's would be after a change.
func settle() {
	for _, entity := range simulator.Map.All("VirtualMachine") {
		vm := entity.(*simulator.VirtualMachine)
		keepLastSettings(vm)
		mmio, err := strconv.Atoi(setting(vm, "pciPassthru.64bitMMIOSizeGB"))
		if running(vm) && err == nil && mmio < 128 { // it goes off after its task has succeeded
			vm.Runtime.PowerState = types.VirtualMachinePowerStatePoweredOff
		}
		if slot, _ := strconv.Atoi(setting(vm, "vgpubench.slot")); slot > 0 {
			vm.Guest.IpAddress, vm.Guest.ToolsRunningStatus = "", "guestToolsNotRunning"
			if list := strings.Split(*addresses, ","); running(vm) && slot <= len(list) && list[slot-1] != "" {
				vm.Guest.IpAddress, vm.Guest.ToolsRunningStatus = list[slot-1], "guestToolsRunning"
			}
		}
	}
	for _, entity := range simulator.Map.All("ClusterComputeResource") {
		config := entity.(*simulator.ClusterComputeResource).ConfigurationEx.(*types.ClusterConfigInfoEx)
		var kept []types.ClusterDrsVmConfigInfo
		for _, override := range config.DrsVmConfig {
			if simulator.Map.Get(override.Key) != nil {
				kept = append(kept, override)
			}
		}
		config.DrsVmConfig = kept
	}
	for _, entity := range simulator.Map.All("ResourcePool") {
		pool := entity.(*simulator.ResourcePool)
		pool.Vm = existing(pool.Vm)
		countReservations(pool)
	}
	for _, entity := range simulator.Map.All("Datastore") {
		entity.(*simulator.Datastore).Summary.FreeSpace = *freeGB << 30
	}
	for ref, gpus := range gpusOf {
		host := simulator.Map.Get(ref).(*simulator.HostSystem)
		host.Vm = existing(host.Vm)
		for _, g := range gpus {
			for user := range g.units {
				vm, exists := simulator.Map.Get(user).(*simulator.VirtualMachine)
				if !exists || (!running(vm) && !*listOff) {
					delete(g.units, user)
					g.changed = time.Now()
				} else if !running(vm) {
					g.units[user] = 0
				}
			}
		}
	}
	listUsers()
}

// listUsers brings each GPU's list of VMs up to date, once it has lagged behind for long enough.
func listUsers() {
	for ref, gpus := range gpusOf {
		host := simulator.Map.Get(ref).(*simulator.HostSystem)
		for i, g := range gpus {
			if *silent || g.mode == "passthrough" || time.Since(g.changed) < *late {
				continue
			}
			host.Config.GraphicsInfo[i].Vm = nil
			for user := range g.units {
				host.Config.GraphicsInfo[i].Vm = append(host.Config.GraphicsInfo[i].Vm, user)
			}
		}
	}
}

func countReservations(pool *simulator.ResourcePool) {
	limitGB := *poolGB
	if limitGB == 0 {
		limitGB = 4 * *memoryGB
	}
	unreserved := (limitGB - *poolTakenGB) << 30
	for _, ref := range pool.Vm {
		vm := simulator.Map.Get(ref).(*simulator.VirtualMachine)
		if locked := vm.Config.MemoryReservationLockedToMax; running(vm) && locked != nil && *locked {
			unreserved -= int64(vm.Config.Hardware.MemoryMB) << 20
		}
	}
	pool.Runtime.Memory.MaxUsage, pool.Runtime.Memory.UnreservedForVm = limitGB<<30, unreserved
}

// keepLastSettings makes a repeated key replace the earlier one, and an empty value remove it.
func keepLastSettings(vm *simulator.VirtualMachine) {
	var kept []types.BaseOptionValue
	seen := map[string]bool{}
	for i := len(vm.Config.ExtraConfig) - 1; i >= 0; i-- {
		option := vm.Config.ExtraConfig[i].GetOptionValue()
		if !seen[option.Key] && option.Value != nil && option.Value != "" {
			kept = append(kept, option)
		}
		seen[option.Key] = true
	}
	vm.Config.ExtraConfig = kept
}

// existing drops the references that the simulator leaves when a VM is moved, then destroyed.
func existing(refs []types.ManagedObjectReference) (kept []types.ManagedObjectReference) {
	for _, ref := range refs {
		if simulator.Map.Get(ref) != nil {
			kept = append(kept, ref)
		}
	}
	return kept
}
