# Orbbec Gemini, Femto and Astra, with OrbbecSDK_ROS2:
#   ros2 launch orbbec_camera gemini_330_series.launch.py depth_registration:=true
# Without depth_registration the topics are the same, and the node aligns the depth.
/**:
  ros__parameters:
    depth_topic: /camera/depth/image_raw
    colour_topic: /camera/color/image_raw
