package host

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// paceCollector lets a large heap grow by less than Go's default of doubling. Most
// of one is history, which costs little to scan, and the memory is the jobs' to use.
func paceCollector(ctx context.Context) {
	const roomy, leastPercent = 32 << 20, 30
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for percent := 100; os.Getenv("GOGC") == ""; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		metrics.Read(live)
		if wanted := int(min(max(100*roomy/(live[0].Value.Uint64()+1), leastPercent), 100)); wanted != percent {
			percent = wanted
			debug.SetGCPercent(percent)
		}
	}
}
