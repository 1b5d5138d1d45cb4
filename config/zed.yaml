# Stereolabs ZED, with zed-ros2-wrapper 5.1 or later:
#   ros2 launch zed_wrapper zed_camera.launch.py camera_model:=zed2i
# Before 5.1, the colour_topic is /zed/zed_node/rgb/image_rect_color.
/**:
  ros__parameters:
    depth_topic: /zed/zed_node/depth/depth_registered
    colour_topic: /zed/zed_node/rgb/color/rect/image
