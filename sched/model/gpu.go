package model

const (
	// GPU is the resource whose devices are those of CUDA.
	GPU = "gpu"
	// GPUModel is the label that says what they are.
	GPUModel = "gpu_model"
	// VisibleGPUs is the variable that tells CUDA which it may use, and GPUOrder how it numbers them.
	VisibleGPUs, GPUOrder = "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"
)
