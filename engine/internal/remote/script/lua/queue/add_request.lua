-- The formats of the request that job_add.lua describes.
local HEADER, ROW, OPTIONS = '<BHHdBB', '<Bc0BBBI4Hc0', '<BddddHc0ddHc0Hc0dd'
