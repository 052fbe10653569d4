package model

const (
	// GPU is the resource whose devices are those of CUDA.
	GPU = "gpu"
	// GPUModel is the label that says what they are.
	GPUModel = "gpu_model"
	// VisibleGPUs is the variable that tells CUDA which it may use.
	VisibleGPUs = "CUDA_VISIBLE_DEVICES"
	// GPUOrder is the variable that tells CUDA how to number them.
	GPUOrder = "CUDA_DEVICE_ORDER"
)
