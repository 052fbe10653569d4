package sched

import (
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// SetReadings takes a node's load and the values of its sensors.
func (s *Scheduler) SetReadings(id model.NodeID, readings model.Readings) {
	if s.stale {
		s.refresh()
	}
	h := s.hosts[id]
	h.readings = readings
	if s.watchesLoad(h) {
		s.reopenHolding(h)
		s.freed(h)
	}
}

func (s *Scheduler) watchesLoad(h *host) bool {
	return len(h.Offer.Thresholds) > 0 || s.liveRules > 0 || s.queueThresholds || s.byLoad
}

// reading returns a sensor's value with what the node's new containers are taken to add.
func (s *Scheduler) reading(h *host, sensor string) float64 {
	value := h.readings[sensor]
	if sensor == model.LoadPerCPU {
		return s.reading(h, model.Load) / h.Offer.Capacity.CPU.Float()
	}
	if perCPU, decay := s.policy.LoadAdjustments[sensor], span(s.policy.LoadDecay); perCPU != 0 {
		for i := range h.runs {
			if r := &h.runs[i]; s.now-r.started < decay {
				value += perCPU * r.class.shape.CPU.Float() * float64(decay-max(s.now-r.started, 0)) / float64(decay)
			}
		}
	}
	return value
}

// overloaded returns the sensor that closes h to c, or nothing. Without c it goes by the node's own thresholds.
func (s *Scheduler) overloaded(c *class, h *host) string {
	sensor := s.over(h, h.Offer.Thresholds)
	if c == nil || c.queue == nil {
		return sensor
	}
	for a := c.queue; a.queue != nil && sensor == ""; a = a.parent {
		sensor = s.over(h, a.queue.Thresholds)
	}
	return sensor
}

// over takes a sensor that gives no value to be over, and one that the node lacks to be under.
func (s *Scheduler) over(h *host, thresholds model.Readings) (first string) {
	for sensor, threshold := range thresholds {
		_, read := h.readings[sensor]
		silent := !read && slices.Contains(h.Offer.Sensors, sensor)
		if (silent || (read || sensor == model.Load || sensor == model.LoadPerCPU) && s.reading(h, sensor) > threshold) && (first == "" || sensor < first) {
			first = sensor
		}
	}
	return first
}
