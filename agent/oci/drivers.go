package oci

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// DriverFolder is where a task with GPUs finds the node's driver, which must match the kernel's module and so is in no image.
const DriverFolder = ownFolder + "/driver"

// FindDrivers returns the libraries of NVIDIA's driver, and nvidia-smi. It returns nothing if there is no libcuda.
func FindDrivers() (files []string) {
	usual, _ := filepath.Glob("/usr/lib/*-linux-gnu")
	for _, folder := range slices.Concat(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), usual, []string{"/usr/lib64", "/usr/lib", "/usr/local/nvidia/lib64", "/usr/lib/wsl/lib"}) {
		if _, err := os.Stat(filepath.Join(folder, "libcuda.so.1")); err != nil || !filepath.IsAbs(folder) {
			continue
		}
		for _, pattern := range []string{"libcuda.so*", "libcudadebugger.so*", "libnvcuvid.so*", "libnvoptix.so*", "libnvidia-*.so*"} {
			found, _ := filepath.Glob(filepath.Join(folder, pattern))
			files = append(files, found...)
		}
		tool, _ := exec.LookPath("nvidia-smi")
		return slices.DeleteFunc(append(files, tool), func(path string) bool {
			_, err := os.Stat(path)
			return err != nil
		})
	}
	return nil
}
