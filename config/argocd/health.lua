-- Argo CD's health of a RateLimitPolicy, which it passes in as obj.
for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
  if condition.type == "Ready" and condition.observedGeneration == obj.metadata.generation then
    local status = "Degraded"
    if condition.status == "True" then
      status = "Healthy"
    elseif condition.reason == "Pending" then
      status = "Progressing"
    end
    return { status = status, message = condition.message }
  end
end
return { status = "Progressing", message = "Waiting for Weir's operator" }
