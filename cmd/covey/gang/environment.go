//go:build linux

package gang

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

const (
	hostfileVariable = "COVEY_HOSTFILE"
	// folderVariable lets a caller see whether it is in the job's own folder, which may be another on each node.
	folderVariable = "COVEY_WORKDIR"
	leaseVariable  = "COVEY_LEASE"
)

// isLocal reports whether the keeper sets a variable to something of its own node.
func isLocal(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return strings.HasPrefix(name, "COVEY_RESOURCE_") || name == model.VisibleGPUs || name == model.GPUOrder ||
		slices.Contains([]string{"COVEY_NODE", "COVEY_NODE_ADDR", "COVEY_RACK", "COVEY_CPUS", "COVEY_MEMORY", "COVEY_SOCKET", "COVEY_DIR", "TMPDIR"}, name)
}

// environmentFrom returns a caller's environment as it should be on this node.
func (s *steward) environmentFrom(callers []string, hosts []wire.Host) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	program, err := os.Executable()
	if s.local == nil && err == nil {
		s.local, err = s.furnish(program, hosts)
	}
	if err != nil {
		s.blameNode()
	}
	environment := slices.Concat(slices.DeleteFunc(slices.Clone(callers), isLocal), slices.DeleteFunc(os.Environ(), func(entry string) bool { return !isLocal(entry) }))
	for name, value := range s.local {
		environment = append(environment, name+"="+value)
	}
	if path := valueIn(environment, "PATH"); !slices.Contains(filepath.SplitList(path), filepath.Dir(program)) {
		environment = append(environment, "PATH="+strings.TrimPrefix(path+":", ":")+filepath.Dir(program))
	}
	if valueIn(environment, "PWD") == valueIn(callers, folderVariable) {
		environment = append(environment, "PWD="+s.local[folderVariable])
	}
	return environment
}

// furnish makes the files that describe the gang, and returns the variables that name them.
func (s *steward) furnish(program string, hosts []wire.Host) (map[string]string, error) {
	dir := filepath.Join(os.Getenv("TMPDIR"), ".covey")
	variables := map[string]string{folderVariable: os.Getenv("PWD"), leaseVariable: s.Lease.String(), "COVEY_NODE_INTERFACE": interfaceOf(os.Getenv("COVEY_NODE_ADDR"))}
	shell := filepath.Join(dir, RemoteShell)
	err := errors.Join(os.Mkdir(dir, 0o700), os.Symlink(program, shell))
	for _, name := range remoteShellVariables {
		variables[name] = shell
	}
	for _, file := range append([]hostfile{{"hosts", "%s %d\n", []string{hostfileVariable}}}, mpiHostfiles...) {
		var text []byte
		for _, host := range hosts {
			if host.Slots > 0 {
				text = fmt.Appendf(text, file.line, host.Name, host.Slots)
			}
		}
		path := filepath.Join(dir, file.name)
		err = errors.Join(err, os.WriteFile(path, text, 0o600))
		for _, name := range file.variables {
			variables[name] = path
		}
	}
	return variables, err
}

// interfaceOf returns nothing for an address that is on none, as behind NAT.
func interfaceOf(address string) string {
	all, _ := net.Interfaces()
	for _, each := range all {
		addresses, _ := each.Addrs()
		for _, own := range addresses {
			if prefix, ok := own.(*net.IPNet); ok && (prefix.IP.String() == address || prefix.IP.IsLoopback() && prefix.Contains(net.ParseIP(address))) {
				return each.Name
			}
		}
	}
	return ""
}

type hostfile struct {
	name, line string
	variables  []string
}

func readHostfile() (hosts []wire.Host, err error) {
	text, err := os.ReadFile(os.Getenv(hostfileVariable))
	for line := range strings.Lines(string(text)) {
		var host wire.Host
		if _, err := fmt.Sscan(line, &host.Name, &host.Slots); err != nil || host.Slots < 1 {
			return nil, fmt.Errorf("$%s has the line %.80q, and not a node with its slots", hostfileVariable, line)
		}
		hosts = append(hosts, host)
	}
	if err == nil && len(hosts) == 0 {
		err = fmt.Errorf("$%s names no node", hostfileVariable)
	}
	return hosts, err
}
