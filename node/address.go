package node

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

func (o Options) listenAddress() string { return api.WithPort(o.Listen) }

// advertised returns where peers reach a node that has bound an address. contact is a peer's, if one is known.
func (o Options) advertised(bound netip.AddrPort, contact string) (string, error) {
	if o.Advertise != "" {
		given := o.Advertise
		if api.WithPort(given) != given {
			given = net.JoinHostPort(strings.Trim(given, "[]"), fmt.Sprint(bound.Port()))
		}
		address, err := net.ResolveUDPAddr("udp", given)
		if err != nil || address.IP == nil || address.IP.IsUnspecified() || address.Port == 0 {
			return "", model.Errorf(model.Invalid, "--advertise %q is not an address that peers could reach", o.Advertise)
		}
		return address.String(), nil
	}
	ip := bound.Addr()
	if ip.IsUnspecified() {
		ip = ownAddress(contact)
	}
	return netip.AddrPortFrom(ip, bound.Port()).String(), nil
}

// ownAddress prefers the one that leads to contact, then that of the default route, then any.
func ownAddress(contact string) netip.Addr {
	if conn, err := net.Dial("udp", contact); err == nil { // only looks the route up
		defer conn.Close()
		return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
	}
	var outward string
	if proc, err := procfs.NewDefaultFS(); err == nil {
		routes, _ := proc.NetRoute()
		if at := slices.IndexFunc(routes, func(route procfs.NetRouteLine) bool { return route.Mask == 0 }); at >= 0 {
			outward = routes[at].Iface
		}
	}
	best, bestRank := netip.MustParseAddr("127.0.0.1"), 0
	interfaces, _ := net.Interfaces()
	for _, each := range interfaces {
		addresses, _ := each.Addrs()
		for _, address := range addresses {
			prefix, err := netip.ParsePrefix(address.String())
			rank := 1
			if each.Name == outward {
				rank += 2
			}
			if prefix.Addr().Is4() {
				rank++
			}
			if err == nil && each.Flags&net.FlagUp != 0 && prefix.Addr().IsGlobalUnicast() && rank > bestRank {
				best, bestRank = prefix.Addr(), rank
			}
		}
	}
	return best
}
