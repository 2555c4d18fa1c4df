"""How to give a scenario's GPU to VMs of the user's own. Pure."""

from vgpubench.gpus.boards import Board, mmio_size_gb
from vgpubench.gpus.placement import power_on_order
from vgpubench.gpus.profiles import Profile, mig_profile
from vgpubench.schema.instructions import Instruction
from vgpubench.spec.scenario import Scenario


def vm_instructions(scenario: Scenario) -> list[Instruction]:
    """The GPU's mode, each VM's device, and the settings that all of them need."""
    board = scenario.board
    profiles = list(scenario.per_host)
    if board is None:
        return [Instruction(sentence=f"Use {len(profiles)} VMs of equal size, with no GPU.")]
    mmio_gb = scenario.vm.mmio_gb or mmio_size_gb(board, profiles[0].gpus)
    settings = Instruction(
        sentence="Give each VM EFI firmware, reserve all its memory, and add these advanced settings:",
        text=f"pciPassthru.use64bitMMIO = TRUE\npciPassthru.64bitMMIOSizeGB = {mmio_gb}",
    )
    if profiles[0].type == "passthrough":
        sentence = "Set the GPU to passthrough under Configure > PCI Devices, and add it to the VM as a PCI device."
        return [Instruction(sentence=sentence), settings]

    slices = [profile.slice for profile in profiles if profile.slice]
    if slices:
        profiles = [mig_profile(mig_slice) for mig_slice in power_on_order(board, slices)]
    lines = [f"VM {number}: {_vgpu_type(profile, board)}" for number, profile in enumerate(profiles, start=1)]
    order = ", and power them on in this order" if len(set(slices)) > 1 else ""
    sentence = f"Add these vGPU profiles to the VMs as PCI devices{order}. The host's names may start otherwise:"
    instructions = [Instruction(sentence=sentence, text="\n".join(lines)), settings]
    if board.slices:
        action = "mig-on" if slices else "mig-off"
        instructions.insert(0, Instruction(sentence="Set the GPU's MIG mode:", text=f"vgpubench host {action}"))
    return instructions


def _vgpu_type(profile: Profile, board: Board) -> str:
    """Such as `grid_a100d-2-20c`. Hosts spell the start by their driver and by the card, PCIe or SXM."""
    start = f"grid_{board.vgpu_boards[0]}" if board.vgpu_boards else "nvidia"
    compute = f"-{profile.compute}" if profile.slice else ""
    return f"{start}{compute}-{profile.memory_gb}{profile.series}"
