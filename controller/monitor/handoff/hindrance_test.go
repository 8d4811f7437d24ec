package handoff

import (
	"os"
	"strings"
	"testing"
	"time"

	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/decoy"
	"kipper/controller/monitor/worker"
)

func TestOnlyAnOlderAdapterIsWarnedOf(t *testing.T) {
	self := &worker.Worker{Process: must(linux.OpenProcess(os.Getpid()))}
	for _, current := range []bool{false, true} {
		var service Service
		target := &Target{Server: &worker.Server{Server: plan.Server{Name: "nginx"}}, Pool: &decoy.Pool{}}
		added, _ := service.registry.acquire(target, self, &wire.Hello{CurrentAdapter: current}, time.Now())
		added.release()
		service.review(target)
		service.Close()

		listed := service.Problems.All()["server nginx"]
		warned := len(listed) == 1 && listed[0].Warning && strings.Contains(listed[0].Cure, "kipper-servers rebuild nginx")
		if warned == current {
			t.Errorf("with current_adapter %v: got %v", current, listed)
		}
	}
}
