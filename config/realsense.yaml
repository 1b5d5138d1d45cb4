# Intel RealSense D400, with realsense2_camera 4.55 or later:
#   ros2 launch realsense2_camera rs_launch.py align_depth.enable:=true enable_sync:=true
# Without align_depth, give /camera/camera/depth/image_rect_raw as depth_topic, and the node aligns it.
/**:
  ros__parameters:
    depth_topic: /camera/camera/aligned_depth_to_color/image_raw
    colour_topic: /camera/camera/color/image_raw
