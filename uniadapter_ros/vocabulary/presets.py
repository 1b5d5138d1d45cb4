"""Named class lists. Those of data sets are in the order of their labels."""

_NAMES = {
    "modelnet40": """
        airplane bathtub bed bench bookshelf bottle bowl car chair cone cup curtain desk door
        dresser flower_pot glass_box guitar keyboard lamp laptop mantel monitor night_stand person
        piano plant radio range_hood sink sofa stairs stool table tent toilet tv_stand vase
        wardrobe xbox""",
    "indoor": """
        bathtub bed bench bookshelf bottle bowl box can chair cup curtain desk door dresser
        keyboard lamp laptop monitor mug night_stand person plant plate sink sofa stairs stool table
        toilet tv_stand vase wardrobe""",
    "furniture": """
        bed bench bookshelf chair desk dresser lamp night_stand sofa stool table tv_stand
        wardrobe""",
    "tabletop": """
        banana book bottle bowl box can cup fork keyboard knife lamp laptop monitor mug phone
        plant plate scissors spoon tool vase""",
    "warehouse": """
        barrel cardboard_box cart conveyor crate fire_extinguisher forklift ladder pallet pallet_jack
        pallet_rack person sack tote traffic_cone trash_can""",
    "street": """
        barrier bench bicycle bollard building bus bush car cyclist fence fire_hydrant motorcycle
        person pole sign traffic_cone trash_can tree truck""",
    "scanobjectnn": """
        bag bin box cabinet chair desk display door shelf table bed pillow sink sofa toilet""",
    "shapenet55": """
        airplane bag basket bathtub bed bench bottle bowl bus cabinet can camera cap car chair clock
        dishwasher monitor table telephone tin_can tower train keyboard earphone faucet file guitar
        helmet jar knife lamp laptop speaker mailbox microphone microwave motorcycle mug piano pillow
        pistol pot printer remote_control rifle rocket skateboard sofa stove vessel washer cellphone
        birdhouse bookshelf""",
    "pointda10": "bathtub bed bookshelf cabinet chair lamp monitor plant sofa table",
}

PRESETS = {preset: tuple(names.split()) for preset, names in _NAMES.items()}
