//go:build linux

package gang

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/node/api"
)

// RemoteShell is the name under which the binary acts as rsh does, for the launchers of MPI.
const RemoteShell = "covey-rsh"

// Open MPI 4 reads OMPI_MCA_ variables, its version 5 PRTE_MCA_ ones, and MPICH those of Hydra.
var (
	remoteShellVariables  = []string{"OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent", "HYDRA_LAUNCHER_EXEC"}
	sharedMemoryVariables = []string{"OMPI_MCA_btl_vader_backing_directory", "OMPI_MCA_btl_sm_backing_directory"}
	mpiHostfiles          = []hostfile{
		{"hosts.openmpi", "%s slots=%d\n", []string{"OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile"}},
		{"hosts.mpich", "%s:%d\n", []string{"HYDRA_HOST_FILE"}},
	}
)

// withMPIDefaults leaves the job's own values as they are, and marks the rest as not for the jobs that it submits.
func withMPIDefaults(environment []string, hosts []wire.Host) []string {
	ours := slices.Concat(remoteShellVariables, sharedMemoryVariables)
	for _, file := range mpiHostfiles {
		ours = append(ours, file.variables...)
	}
	for _, entry := range mpiDefaults(hosts) {
		if name, _, _ := strings.Cut(entry, "="); valueIn(environment, name) == "" {
			environment, ours = append(environment, entry), append(ours, name)
		}
	}
	return append(environment, api.NotInherited+"="+strings.Join(ours, " "))
}

func mpiDefaults(hosts []wire.Host) (entries []string) {
	if net.ParseIP(os.Getenv("COVEY_NODE_ADDR")).IsLoopback() { // which Open MPI otherwise shuns
		entries = []string{"OMPI_MCA_btl_tcp_if_include=lo", "OMPI_MCA_oob_tcp_if_include=lo"}
	}
	// Open MPI would give all its cores to a node that a user's machine file names once, as $PBS_NODEFILE does one with a single slot.
	fewest := fmt.Sprint(max(1, slices.MinFunc(hosts, func(a, b wire.Host) int { return cmp.Compare(a.Slots, b.Slots) }).Slots))
	return append(entries, "OMPI_MCA_orte_set_default_slots="+fewest, "PRTE_MCA_prte_set_default_slots="+fewest,
		// Another scheduler's variables, inherited from the submitter, would send a launcher there or keep it on one node.
		"OMPI_MCA_plm=rsh", "OMPI_MCA_ras=^slurm,gridengine,tm,lsf", "PRTE_MCA_plm=ssh", "PRTE_MCA_ras=^slurm,gridengine,pbs,lsf",
		"HYDRA_LAUNCHER=rsh", "HYDRA_RMK=user",
		// Nodes' names are no host names: they are not looked up, cut at a dot or abbreviated.
		"OMPI_MCA_if_base_do_not_resolve=1", "OMPI_MCA_orte_keep_fqdn_hostnames=1", "OMPI_MCA_regx=naive", "PRTE_MCA_prte_keep_fqdn_hostnames=1",
		// Ranks then get the variables of their own node, and not those of mpirun's.
		"HYDRA_ENV=none",
		// Jobs share nodes, and each would bind its first rank to the first core.
		"OMPI_MCA_hwloc_base_binding_policy=none", "PRTE_MCA_hwloc_default_binding_policy=none",
	)
}

// besideCaller is for a node on the same machine as the caller's. Open MPI names its files of shared memory after the machine.
func besideCaller(o *order) (entries []string) {
	if own, _ := os.Hostname(); o.Machine != own || valueIn(o.Environment, "COVEY_NODE") == os.Getenv("COVEY_NODE") {
		return nil
	}
	for _, name := range sharedMemoryVariables {
		entries = append(entries, name+"="+os.Getenv("TMPDIR"))
	}
	return entries
}

// RunRemoteShell takes options, which it ignores, a node, and words that it joins for a shell there.
func RunRemoteShell(args []string) (int, error) {
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		args = args[1:]
	}
	if len(args) < 2 {
		return 2, cli.Usagef("usage: %s NODE WORD...", RemoteShell)
	}
	// Hydra has its proxies call back to the machine's host name, which other nodes may not know.
	if at := slices.Index(args, "--control-port") + 1; at > 0 && at < len(args) {
		own, _ := os.Hostname()
		if host, port, err := net.SplitHostPort(args[at]); err == nil && (host == own || host == os.Getenv("COVEY_NODE")) {
			args[at] = os.Getenv("COVEY_NODE_ADDR") + ":" + port
		}
	}
	hosts, _ := readHostfile() // execOn says what is wrong with it
	for _, host := range hosts {
		if number, err := strconv.Atoi(host.Name); err == nil && strconv.Itoa(number) == args[0] { // Open MPI reads 007 as 7
			args[0] = host.Name
		}
	}
	return execOn(args[0], []string{"/bin/sh", "-c", strings.Join(args[1:], " ")}, true)
}
