package model

import (
	"fmt"
	"runtime/debug"
	"strings"
)

// Release names the version of this binary.
func Release() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return fmt.Sprintf("%.64s", info.Main.Version)
	}
	return "devel"
}
